"""Secrets that are known by their shape, or by the words just before them.

Patterns are kept as text, so that importing this module compiles nothing. Every repeat in them is
bounded or cannot be re-entered, which keeps the time linear.
"""

import re

from devbuddy.masking.placeholders import Hide
from devbuddy.masking.secret_values import could_be_secret, is_dummy

_TOKEN_SHAPES = (
    r"(?a)\b(?:AIza[\w-]{30,}|ya29\.[\w.-]{20,}|AQ\.[\w-]{40,}|GOCSPX-[\w-]{20,}"  # Google
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|glpat-[\w-]{20,}"
    r"|sk-(?:proj|ant|or|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}"  # OpenAI, Anthropic
    r"|(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"  # Stripe
    r"|(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|A[KS]IA[A-Z0-9]{16}\b"  # Slack, AWS
    r"|(?:hf|npm|gsk|dop_v1|shpat)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{40,}|pypi-AgE[\w-]{30,}"
    r"|hv[sbr]\.[\w-]{24,}|dckr_pat_[\w-]{20,}"  # Vault, Docker Hub
    r"|SG\.[\w-]{22}\.[\w-]{40,}|AGE-SECRET-KEY-1[A-Z0-9]{50,}"
    r"|(?:bot)?\d{8,10}:AA[\w-]{33,}"  # Telegram
    r"|(?<!-)eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"  # JSON web tokens
)
# The user may be a mail address. The password may be base64, but `8080/a@b` is a port and a path.
URL_PASSWORD = (
    r"""(://[^\s:/"']{0,200}+:)([^\s/"']{1,200}|(?!\d+/|(?i:port)/)[A-Za-z0-9+/=]{1,200})(?=@)"""
)
_VARIABLE = r"[A-Z_]{0,40}(?:PASSWORD|SECRET|TOKEN|(?:API|SECRET|ACCESS)_KEY)"
_CONSTANT = rf"(?:{_VARIABLE}|[A-Z_]{{0,40}}(?:_PASS|_SALT|(?:AUTH|LOGGED_IN|NONCE)_KEY))"
# In each, the first group stays and the second is the secret.
_IN_CONTEXT = (
    URL_PASSWORD,
    *(
        rf"""({header}["']?\]?[ \t]?[:=,][ \t]{{0,9}}["']?(?i:bearer|basic|token|bot|apikey) )"""
        r"([\w.~+/=:-]{4,})"
        for header in ("uthorization", "UTHORIZATION")
    ),
    r"""(uthorization ["'](?:Basic|Bearer) )([\w.~+/=-]{8,})""",  # nginx
    r"""((?:store|key)Password ["'])([^\s"']+)""",  # Gradle
    r"""(ConvertTo-SecureString (?:-String )?["'])([^\s"']+)""",
    r"""(echo ["']?[\w-]{1,40}:)([^\s"']{1,200})(?=["']? ?\| ?(?:sudo )?chpasswd)""",
    r"""((?:mnemonic|MNEMONIC)["']? ?[:=] ?["'])([a-z]{3,8}(?: [a-z]{3,8}){11,23})""",
    r"""(accounts: ?\[\s{0,40}["'])(0x[\da-fA-F]{64})""",  # a wallet's private key
    r"(uthorization: )([\w~+/=-]{20,})",
    r"(Bearer )(?=[\w.~+/-]{0,40}\d)([\w.~+/=-]{16,})",
    r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)([\w/-]{20,})",
    r"(://)(?=[a-z]{0,40}\d)([A-Za-z0-9]{16,200})(?=@)",
    r"(Cookie: [\w.-]{1,80}=)([\w.~+/=%-]{16,})",
    r"(machine \S{1,80}\s{1,20}login \S{1,80}\s{1,20}password )(\S+)",  # .netrc
    r"((?:requirepass|masterauth|rootpw|bindpw)[ \t]{1,20}\"?)([^\s\"]+)(?=\"?\r?(?:\n|$))",
    r"(;(?:Pwd|PWD|pwd|Password)=)([^\s;\"']+)",  # a connection string
    r"(:)([^\s:\"']{1,200})(?=@tcp\()",  # Go's MySQL driver
    r"([?&](?:key|sig|X-Amz-Signature)=)(?=[A-Za-z_-]{0,40}\d)([\w%+/=-]{20,})",
    r"(assword: [|>][+-]?\r?\n {1,40})(\S+)(?=\r?(?:\n|$))",
    r"(assword\" value=\")([^\"\n]{1,200})",
    r"(client-key-data: )([\w+/=]{20,})",  # kubeconfig
    r"""(\.key"?: "?)(LS0tLS1CRUdJTi[\w+/=]{20,})""",  # a PEM file, in base64
    r"""((?:npmAuthIdent|NPM_AUTH_IDENT)["']?[:= ] ?["']?)([^\s"']+)""",
    r"(<[\w.-]{0,40}?(?i:password|secret|api_?key)>)([^<\s]{1,200})(?=</)",
    r"(PASSWORD ')([^'\n]{1,200})(?='\s?;)",
    r"(IDENTIFIED BY ')([^'\n]{1,200})",
    r"(mysql(?:dump|admin)? (?:\S{1,80} ){0,8}-p[\"']?)([^\s\"']+)",
    r"(echo (?:-n )?[\"']?)([^\s\"']{1,400})(?=[\"']? ?\| ?(?:sudo -S|[^|\n]{0,200}-stdin|"
    r"[^|\n]{0,80}--with-token))",
    r"(BUNDLE_\w{1,80}__\w{1,40}(?:: |=)[\"']?[\w.-]{1,80}:)(?!//)([^\s\"']+)",
    r"( login (?:[^\s|;&]{1,80} ){0,8}?(?:-p ?|--password )[\"']?)(?!-)([^\s\"';]+)",
    r"(redis-cli (?:[^\s|;&]{1,80} ){0,8}?(?:-a|--pass) [\"']?)([^\s\"';]+)",
    r"(mongo(?:sh|dump|restore)? (?:[^\s|;&]{1,80} ){0,8}?-p [\"']?)(?!-)([^\s\"';]+)",
    r"(sqlcmd (?:[^\s|;&]{1,80} ){0,8}?-P ?[\"']?)([^\s\"';]+)",
    r"(-(?:(?:store|key)pass |pass(?:in|out|word)? pass:)[\"']?)([^\s\"';]+)",
    r"(sshpass -p ?[\"']?)([^\s\"']+)",
    rf"(ENV {_VARIABLE} )(\S+)",
    # A container's variable, also in grep's lines and on either side of a diff.
    rf"(name: {_VARIABLE}\s{{1,40}}(?:\S{{1,200}} {{1,40}})?value: [\"']?)([^\s\"']+)",
    rf"(name: {_VARIABLE}\r?\n-.{{1,400}}\n\+ {{1,40}}value: [\"']?)([^\s\"']+)",
    rf"((?:get|e(?<!sete)nv)\( ?[\"']{_VARIABLE}[\"'], ?[\"'])([^\s\"']+)",
    rf"(define ?\( ?[\"']{_CONSTANT}[\"'] ?,\s{{0,20}}')((?:[^'\\\n]|\\.){{1,200}})",
    rf"(define ?\( ?[\"']{_CONSTANT}[\"'] ?,\s{{0,20}}\")((?:[^\"\\\n]|\\.){{1,200}})",
    r"""(curl [^\n]{0,200}?(?:-u|--user) ["']?[\w.@-]{1,80}:)([^\s"']+)""",
    r"(--(?:password|token|api-key) )(?=[\w-]{0,40}\d)([\w.~+/=-]{6,})",
)
_SECRET_COMMAND = r"create secret (?:[^\n\\]|\\\r?\n?){1,2000}+"
_LITERAL = r"""(--from-literal[= ]["']?[\w.-]{1,80}=["']?)([^\s"']+)"""
_KEY_EDGE = r"(-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)"
_LONGEST_GAP = 250


def mask_patterns(text: str, hide: Hide) -> str:
    def second_group(found: re.Match[str]) -> str:
        secret = could_be_secret(found[2]) and not is_dummy(found[2])
        return found[1] + hide(found[2]) if secret else found[0]

    text = re.sub(_TOKEN_SHAPES, lambda m: m[0] if is_dummy(m[0]) else hide(m[0]), text)
    for pattern in _IN_CONTEXT:
        text = re.sub(pattern, second_group, text)
    return re.sub(_SECRET_COMMAND, lambda m: re.sub(_LITERAL, second_group, m[0]), text)


def mask_private_keys(text: str, hide: Hide) -> str:
    if "PRIVATE KEY" not in text:
        return text
    pieces = ["", *re.split(_KEY_EDGE, text), ""]
    for index in range(1, len(pieces), 2):
        # A key may be cut off at either end, so each edge is followed inwards on its own.
        opened, closed = "-BEGIN" in pieces[index - 1], "-END" in pieces[index + 1]
        piece = pieces[index]
        if opened and (end := _key_length(piece, "[masked-", closed)):
            start = len(piece) - len(piece.lstrip())
            piece = piece[:start] + hide(piece[start:end]) + piece[end:]
        if closed and (length := _key_length(piece[::-1], "[masked-"[::-1], False)):
            start, end = len(piece) - length, len(piece.rstrip())
            piece = piece[:start] + hide(piece[start:end]) + piece[end:]
        pieces[index] = piece
    return "".join(pieces)


def _key_length(text: str, masked: str, closed: bool) -> int:
    """Where the lines of base64 that `text` starts with end. Each may have a prefix, as by grep."""
    end = 0
    for line in re.finditer(r"[A-Za-z0-9+/=]{40,}", text):
        gap = text[end : line.start()]
        # Before the first line there may be a cipher's headers, or a checksum.
        if len(gap) > _LONGEST_GAP or gap.count("\n") > (2 if end else 4) or masked in gap:
            break
        end = line.end()
    if end and closed and len(text) - end < _LONGEST_GAP:
        return len(text.rstrip())
    short = re.compile(r"(?:\s+[A-Za-z0-9+/=]{1,39}(?=\r?\n|$)){1,2}").match(text, end)
    return short.end() if short else end
