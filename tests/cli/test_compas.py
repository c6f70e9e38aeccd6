from support.commands import run, run_json

FLAGS = (
    *("--truth", "two_year_recid", "--scores", "decile_score"),
    *("--score-type", "raw", "--threshold", 5, "--by", "race"),
)


def test_the_published_false_positive_rates(public_data, tmp_path):
    file = public_data / "compas_two_years.csv"
    groups = run_json("eval", file, *FLAGS, "--html", tmp_path / "page.html")["groups"]
    rates = {group["key"]["race"]: round(100 * group["metrics"]["fpr"], 2) for group in groups}
    assert (rates["African-American"], rates["Caucasian"]) == (44.85, 23.45)
    for text in (run("eval", file, *FLAGS).stdout, (tmp_path / "page.html").read_text("utf-8")):
        assert "0.4485" in text and "0.2345" in text
