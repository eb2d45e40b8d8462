"""Other ways to write the same command: `pip3`, `npm i`, `docker-compose`."""

import re

_VERSIONED = re.compile(r"(python|pip|ruby|perl|php|lua|node|gem|gcc|clang|psql)-?\d[\d.]*")
_PROGRAMS = {
    "docker-compose": "docker compose", "podman-compose": "podman compose", "apt-get": "apt",
    "nodejs": "node", "py.test": "pytest", "gmake": "make", "gsed": "sed", "bundler": "bundle",
    "yarnpkg": "yarn", "gradlew": "gradle", "mvnw": "mvn", "pnpx": "pnpm dlx", "npx": "npm exec",
    "uvx": "uv tool run",
}  # fmt: skip
_NODE = {
    "install": "i in ins inst insta instal isnt isnta isntal isntall add ci clean-install it",
    "uninstall": "un uni rm r remove unlink",
    "update": "up upgrade udpate",
    "run": "run-script rum urn",
    "test": "t tst",
    "exec": "x",
    "publish": "pub publ publi publis",
}
_SUBCOMMANDS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _NODE),
    "cargo": {"build": "b", "check": "c", "run": "r", "test": "t", "remove": "rm"},
    "brew": {"uninstall": "rm remove", "install": "reinstall"},
    "gem": {"install": "i ins inst", "uninstall": "uni"},
    "bundle": {"install": "i", "exec": "e ex exe"},
    "apt": {"remove": "purge", "install": "reinstall"},
    "docker": {"rm": "remove"},
}
# A command's first words, and what they come to.
_STARTS = {
    "python -m": "", "uv pip": "pip", "docker container": "docker", "docker image rm": "docker rmi",
    "docker image": "docker", "docker buildx build": "docker build", "npm run": "npm",
    "pnpm run": "pnpm", "yarn run": "yarn", "bun run": "bun",
}  # fmt: skip
_INSTALL_WHEN_ALONE = ("yarn", "bundle")


def usual_program(words: list[str]) -> list[str]:
    return [*_program(words[0]), *words[1:]]


def usual_spelling(words: list[str]) -> list[str]:
    words = usual_program(words)
    if len(words) > 1:
        words[1] = _subcommand(words[0], words[1])
    if words[0] == "python" and words[1:] and re.fullmatch(r"-m\w+", words[1]):
        words[1:2] = ["-m", words[1][2:]]
    for start, usual in _STARTS.items():
        count = len(start.split())
        if words[:count] == start.split() and len(words) > count:
            return usual_spelling(usual.split() + words[count:])
    return [*words, "install"] if len(words) == 1 and words[0] in _INSTALL_WHEN_ALONE else words


def loosely(command: list[str], words: list[str]) -> list[str]:
    """Each word as if it were a program, or a subcommand of `command`, wherever it stands."""
    program = usual_spelling(command)[0]
    return [part for word in words for part in _program(_subcommand(program, word))]


def _program(name: str) -> list[str]:
    versioned = _VERSIONED.fullmatch(name)
    return _PROGRAMS[name].split() if name in _PROGRAMS else [versioned[1] if versioned else name]


def _subcommand(program: str, word: str) -> str:
    others = _SUBCOMMANDS.get(program, {})
    return next((usual for usual in others if word in others[usual].split()), word)
