"""What MkDocs takes from the README and the code: the home page, the menu, flags and signatures."""

import html
import inspect
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File
from typer.main import get_command

import fourfold
from fourfold.cli.app import app
from fourfold.cli.flags import description_of, panels_of

README = Path(__file__).parents[1] / "README.md"


def on_config(config):
    """Each row of the README's table of pages is a section of the menu."""
    config.nav = [{"Home": "index.md"}]
    table = README.read_text(encoding="utf-8").partition("## Docs")[2]
    for section, links in re.findall(r"^\| (.+?) \| (\[.+) \|$", table, re.MULTILINE):
        pages = re.findall(r"\[(.+?)\]\(docs/(.+?)\)", links)
        config.nav.append({section: [{title: path} for title, path in pages]})


def on_files(files, config):
    home = README.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))


def on_page_markdown(markdown, **_):
    # The site holds no source files, so a link to one becomes its name.
    markdown = re.sub(r"\[([^\]]+)\]\(\.\./[^)]+\)", r"\1", markdown)
    return re.sub(r"<!-- every flag -->", lambda _: "\n".join(command_reference()), markdown)


def command_reference():
    for name, command in get_command(app).commands.items():
        yield f"### fourfold {name}\n"
        for words, example in description_of(command):
            yield f"{words}\n\n```sh\n{example}\n```\n" if example else f"{words}\n"
        for heading, rows in panels_of(command).items():
            yield f"| {heading} | |\n| --- | --- |"
            yield from (f"| <code>{cell(typed)}</code> | {cell(help)} |" for typed, help in rows)
            yield ""


def cell(text):
    return re.sub(r"[|*_\[]", lambda mark: f"&#{ord(mark[0])};", html.escape(text))


class MadeAtRunTime(griffe.Extension):
    """The source does not show the metrics' methods, nor signatures made from declared options."""

    def on_instance(self, *, obj, **_):
        """Markdown would take an example's >>> for a quotation."""
        if obj.docstring:
            example = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)
            obj.docstring.value = example.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_package(self, *, pkg, **_):
        for name in fourfold.__all__:
            written, real = pkg[name].final_target, getattr(fourfold, name)
            if written.is_function:
                written.parameters = parameters_of(real)
                continue
            for member, value in inspect.getmembers(real, inspect.isfunction):
                found = written.all_members.get(member)
                if found is not None and (found.is_attribute or member == "__init__"):
                    method = griffe.Function(member, parameters=parameters_of(value))
                    if member != "__init__":
                        method.docstring = griffe.Docstring(value.__doc__, parent=method)
                    owner = found.final_target.parent if found.is_alias else written
                    owner.set_member(member, method)


def parameters_of(function):
    return griffe.Parameters(
        *(
            griffe.Parameter(
                each.name,
                kind=griffe.ParameterKind[each.kind.name.lower()],
                default=None if each.default is each.empty else written_as(each.default),
            )
            for each in inspect.signature(function).parameters.values()
        )
    )


def written_as(default):
    return "Limits()" if isinstance(default, fourfold.Limits) else repr(default)
