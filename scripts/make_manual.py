"""usage: make_manual.py PROGRAM FOLDER

Writes the man pages and shell completions from the program's own --help, so that they cannot fall behind it.
"""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HELP_COLUMN = 30
SETTINGS = "Options for -o, separated by commas:"


@dataclass(frozen=True)
class Row:
    usage: str
    help: str

    @property
    def name(self) -> str:
        return re.split("[, ]", self.usage)[0]

    @property
    def flags(self) -> list[str]:
        return self.usage.split()[0].split(",")

    @property
    def takes_value(self) -> bool:
        return " " in self.usage

    @property
    def choices(self) -> list[str]:
        listed = re.search(r"{(.*)}", self.usage)
        return listed[1].split(",") if listed else []


class Command:
    def __init__(self, program: str, *words: str) -> None:
        self.words = words
        self.text = subprocess.check_output([program, *words, "--help"], text=True)
        self.summary = self.text.splitlines()[0]
        self.usage = re.findall("^Usage: (.*)", self.text, re.MULTILINE)[0]
        self.example = self.text.partition("\nExample:\n")[2].partition("\n")[0].strip()
        self.options = [row for row in self.rows("Options:") if row.name != "-h"]
        self.children = [Command(program, *words, row.name) for row in self.rows("Subcommands:")]

    def rows(self, heading: str) -> list[Row]:
        table = self.text.partition(f"\n{heading}\n")[2].partition("\n\n")[0]
        # A long usage pushes its help to the next line.
        lines = re.sub(f"\n {{{HELP_COLUMN}}}", "\t", table).splitlines()
        cells = [line.split("\t") if "\t" in line else [line[:HELP_COLUMN], line[HELP_COLUMN:]] for line in lines]
        return [Row(re.sub("TEXT:|:NONNEGATIVE| REQUIRED| Needs:.*", "", usage).strip(), text) for usage, text in cells]

    def walk(self) -> Iterator["Command"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def settings(self) -> list[str]:
        """What may follow -o, up to where the user must choose."""
        return [re.sub("=(?!off$).*", "=", row.usage.partition("[")[0]) for row in self.rows(SETTINGS)]


def roff(text: str) -> str:
    return "\\&" + re.sub("`(.*?)`", r"\\fB\1\\fR", text.replace("\\", "\\e").replace("-", "\\-"))


def definitions(rows: list[Row]) -> list[str]:
    return [f".TP\n{roff(f'`{row.usage}`')}\n{roff(row.help)}" for row in rows]


def man_page(name: str, section: int, summary: str, sections: dict[str, list[str]]) -> str:
    # Without hyphenation, so that a search finds every option.
    lines = [f'.TH {name.upper()} {section} "" tensormount', ".nh", ".SH NAME", f"{name} \\- {summary}"]
    for heading, body in sections.items():
        lines += [f".SH {heading}", *body]
    return "\n".join(lines) + "\n"


def program_page(root: Command) -> str:
    about, _, status = root.text.split("\n\n")[-3:]
    commands = []
    for command in root.walk():
        if not command.children:
            commands += [f'.SS "{roff(command.usage)}"', roff(f"{command.summary}.")]
            commands += [".br", roff(f"For example: `{command.example}`")]
            commands += definitions([row for row in command.options if row.name != "-o"])
    sections = {
        "SYNOPSIS": [roff("`tensormount` SOURCE MOUNTPOINT [-o OPTIONS]"), ".br", roff("`tensormount` COMMAND ...")],
        "DESCRIPTION": [roff(root.summary), ".PP", *(roff(line.strip()) for line in about.splitlines())],
        "COMMANDS": commands,
        "OPTIONS": [
            roff(f"Every command that reads a SOURCE takes `-o`. {SETTINGS}"),
            *definitions(root.rows(SETTINGS)),
        ],
        "EXIT STATUS": [roff(status.strip().removeprefix("Exit status: "))],
        "SEE ALSO": [roff("`mount.tensormount`(8), and the manual in share/doc/tensormount.")],
    }
    return man_page("tensormount", 1, "mount a model as a folder with one file per tensor", sections)


def helper_page() -> str:
    sections = {
        "SYNOPSIS": [roff("`mount -t tensormount` SOURCE MOUNTPOINT [-o OPTIONS]")],
        "DESCRIPTION": [
            roff("The helper that `mount`(8) runs, also for a line in `fstab`(5). It takes the options of"),
            roff("`tensormount`(1). With `nofail`, a SOURCE that does not exist is no error."),
        ],
        "EXAMPLE": [roff("/srv/models/gpt2 /mnt/gpt2 tensormount allow_other,nofail 0 0")],
        "EXIT STATUS": ["0 success, 1 wrong usage, 32 the mount failed."],
    }
    return man_page("mount.tensormount", 8, "mount a model from mount(8) or fstab", sections)


def bash_completion(root: Command) -> str:
    commands, values = "", {"-o": root.settings()}
    for command in reversed(list(root.walk())):
        words = [child.words[-1] for child in command.children]
        flags = ["--help", *(flag for row in command.options for flag in row.flags)]
        pattern = f"{shlex.quote(' '.join(command.words) + ' ')}*" if command.words else "*"
        naming = f'((COMP_CWORD == {len(command.words) + 1})) && words="{" ".join(words)}"; ' if words else ""
        commands += f'    {pattern}) {naming}flags="{" ".join(flags)}" ;;\n'
        values |= {row.name: row.choices for row in command.options if row.choices}
    choices = "".join(f'    {flag}) words="{" ".join(listed)}" ;;\n' for flag, listed in values.items())
    return f"""_tensormount() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words= flags= before=
  case "${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{commands}  esac
  [[ $word == -* ]] && words=$flags
  case ${{COMP_WORDS[COMP_CWORD - 1]}} in
{choices}  esac
  [[ $word == *,* ]] && before=${{word%,*}},
  mapfile -t COMPREPLY < <(compgen -P "$before" -W "$words" -- "${{word##*,}}")
  [[ ${{COMPREPLY[0]-}} != *= ]] || compopt -o nospace 2>/dev/null
}}
complete -o default -F _tensormount tensormount
"""


def fish_completion(root: Command) -> str:
    lines = []
    for command in root.walk():
        seen = "; and ".join(f"__fish_seen_subcommand_from {word}" for word in command.words)
        start = ["complete", "-c", "tensormount", "-n", seen or "__fish_use_subcommand"]
        lines += [[*start, "-a", child.words[-1], "-d", child.summary] for child in command.children]
        for row in command.options:
            flags = [word for flag in row.flags for word in ("-l" if flag[1] == "-" else "-s", flag.lstrip("-"))]
            values = root.settings() if row.name == "-o" else row.choices
            value = ["-x", "-a", " ".join(values)] if values else ["-r"] * row.takes_value
            lines.append([*start, *flags, *value, "-d", row.help])
    return "".join(shlex.join(line) + "\n" for line in lines)


def zsh_completion(root: Command) -> str:
    cases = ""
    for command in reversed(list(root.walk())):
        specifications = ["*:file:_files"]
        if command.children:
            names = " ".join(child.words[-1] for child in command.children)
            specifications.append(f"1:command:{{_files; compadd {names}}}")
        for row in command.options:
            action = f"({' '.join(row.choices)})" if row.choices else "_files"
            if row.name == "-o":
                action = f"{{compset -P '*,'; compadd -S '' {' '.join(root.settings())}}}"
            specifications += [f"*{flag}[{row.help}]" + f":value:{action}" * row.takes_value for flag in row.flags]
        skip = f"shift {len(command.words)} words; ((CURRENT -= {len(command.words)}))"
        pattern = f"{shlex.quote(' '.join(command.words) + ' ')}*" if command.words else "*"
        cases += f"  {pattern}) {skip}; _arguments {shlex.join(specifications)} ;;\n"
    return f'#compdef tensormount\ncase "${{words[2,CURRENT-1]}} " in\n{cases}esac\n'


def main() -> None:
    root, folder = Command(str(Path(sys.argv[1]).absolute())), Path(sys.argv[2])
    (folder / "tensormount.1").write_text(program_page(root))
    (folder / "mount.tensormount.8").write_text(helper_page())
    (folder / "tensormount.bash").write_text(bash_completion(root))
    (folder / "tensormount.fish").write_text(fish_completion(root))
    (folder / "_tensormount").write_text(zsh_completion(root))


main()
