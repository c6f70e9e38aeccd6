"""Write docs/performance.md, its chart and the README's headline table from results.json."""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADLINES = [
    "Parquet, 200M rows, integer labels",
    "100 Parquet shards of 1M rows",
    "CSV, 50M rows, 900 MB",
    "JSON Lines, 10M rows, 500 MB",
    "10 classes, int64",
    "A million labels, macro-F1",
    "float32 logits, 10 classes",
    "Binary ROC AUC, float32 raw scores",
    "Batches of 256, torch",
    "Monitor.add, one event",
]


def fastest(row):
    peer = min(row["peers"], key=row["peers"].get)
    return peer, row["peers"][peer] / row["seconds"]


def speed(rows, seconds):
    millions = rows / seconds / 1e6
    return f"{millions:,.0f}" if millions >= 100 else f"{millions:.3g}"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"


def table(header, alignment, rows):
    lines = [header, alignment, *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def race_line(row):
    peer, ratio = fastest(row)
    ours, theirs = speed(row["rows"], row["seconds"]), speed(row["rows"], row["peers"][peer])
    return [row["workload"], ours, f"{peer}: {theirs}", times(ratio)]


def target_of(row):
    if not row["target"]:
        return ""
    if "peers" in row:
        return f"{row['target']:g}x" + " **short**" * (fastest(row)[1] < row["target"])
    return row["target"] + " **short**" * (row["met"] is False)


def sections(rows):
    for file in dict.fromkeys(row["case"].partition("::")[0] for row in rows):
        own = [row for row in rows if row["case"].startswith(f"{file}::")]
        title = Path(file).stem.removeprefix("test_").replace("_", " ").capitalize()
        yield f"### {title}\n\n`pytest {file}`"
        if races := [row for row in own if "peers" in row]:
            header = ["Workload", "fourfold", "Fastest peer", "Ratio", "Target"]
            lines = [[*race_line(row), target_of(row)] for row in races]
            yield table(header, ["---", "--:", "---", "--:", "---"], lines)
        if notes := [f"- {row['workload']}: {row['note']}" for row in races if row["note"]]:
            yield "\n".join(notes)
        if others := [[r["workload"], r["value"], target_of(r)] for r in own if "value" in r]:
            yield table(["Measure", "Result", "Target"], ["---"] * 3, others)


def draw(rows, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    rows = [r for r in rows if "peers" in r and r["target"] and "fourfold" not in fastest(r)[0]]
    ratios, places = [fastest(row)[1] for row in rows], range(len(rows))
    figure = Figure(figsize=(9, 0.9 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = [
        "#2a6fb0" if x >= r["target"] else "#d9822b" for x, r in zip(ratios, rows, strict=True)
    ]
    axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter([row["target"] for row in rows], places, marker="|", color="black", label="target")
    axes.set_yticks(places, [row["workload"] for row in rows], fontsize=8)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.legend(loc="upper right")
    with mpl.rc_context({"svg.hashsalt": "fourfold", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def replace_between(path, name, text):
    start, end = f"<!-- {name} -->\n", f"\n<!-- end of {name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(start)
    path.write_text(before + start + text + end + rest.partition(end)[2], encoding="utf-8")


def main():
    results = json.loads((ROOT / "benchmarks" / "results.json").read_text())
    rows = results["rows"]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    machine = f"Measured on a {results['cpu']} with Python {results['python']}, {versions}."
    chart = "![Each workload's ratio to its fastest peer](performance.svg)"
    page = "\n\n".join([machine, chart, *sections(rows)])
    replace_between(ROOT / "docs" / "performance.md", "results", page)
    draw(rows, ROOT / "docs" / "performance.svg")
    races = [row for row in rows if "peers" in row and "fourfold" not in fastest(row)[0]]
    # Every loss to a peer is a headline too.
    lines = [race_line(x) for x in races if x["workload"] in HEADLINES or fastest(x)[1] < 1]
    header = ["Workload", "M rows/s", "Fastest peer", "Ratio"]
    replace_between(ROOT / "README.md", "speed", table(header, ["---", "--:", "---", "--:"], lines))


if __name__ == "__main__":
    main()
