"""Files of secrets as people keep them. Each `«kind»` becomes a made-up value at run time."""

# ruff: noqa: E501

import base64
import random
import re
import string
import textwrap
import uuid

from benchmarks.masking.more_samples import MORE_TEMPLATES

_WORDS = ("maple", "otter", "violet", "harbor", "pickle", "comet", "walrus", "ember", "quilt")

TEMPLATES = {
    ".env": "PORT=3000\nDEBUG=true\nDB_HOST=db.example.com\nSALT=«hex»\nMAILER=«token»\n"
    "DATABASE_URL=postgres://app:«word»@db:5432/app\nADMIN_PIN=«pin»\nOWNER=«word»\n",
    ".env.production": '\ufeffexport SIGNING="«signs»" # rotated\r\n# OLD=«token»\r\n'
    "HOOK=https://hooks.example.com/t/«token»\r\nSEED='«phrase»'\r\n",
    "api/.env.local": 'JWT="«pem-escaped»"\nCERT="«pem»"\nSENTRY=https://«hex»@o1.example.io/42\n',
    "deploy/prod.env": "SMTP_LOGIN=«word»\nSMTP_PW=«signs»\nCOOKIE=«base64»\n",
    ".envrc": "use nix\nexport TF_VAR_db=«token»\n",
    ".dev.vars": "TURNSTILE=«token»\n",
    ".pgpass": "# host:port:db:user:password\ndb.example.com:5432:*:app:«word»\n*:*:*:ro:«token»\n",
    ".vault-token": "s.«token»",
    "config/master.key": "«hex»\n",
    "config/credentials/production.key": "«hex»",
    ".htpasswd": "ann:$apr1$«token»\nbob:{SHA}«base64»\n",
    ".netrc": "machine api.example.com\n  password «word»\n  login me\n",
    ".git-credentials": "https://me:«token»@git.example.com\n",
    ".npmrc": "//npm.example.com/:_authToken=«uuid»\n_auth=«base64»\nalways-auth=true\n",
    ".yarnrc.yml": 'npmScopes:\n  acme:\n    npmAuthIdent: "ci:«word»"\n    npmAuthToken: «uuid»\n',
    ".pypirc": "[distutils]\nindex-servers =\n    corp\n[corp]\nusername = ci\npassword = «phrase»\n",
    ".my.cnf": "[client]\nport=3306\npassword=«signs»\n",
    ".s3cfg": "[default]\naccess_key = «token»\nsecret_key = «base64»\nuse_https = True\n",
    ".aws/credentials": "[default]\naws_access_key_id = «token»\naws_secret_access_key = «base64»\n"
    "aws_session_token = «long»\n",
    ".docker/config.json": '{\n\t"auths": {\n\t\t"r.example.com": {\n\t\t\t"auth": "«base64»",\n'
    '\t\t\t"identitytoken": "«uuid»"\n\t\t}\n\t}\n}\n',
    ".kube/config": "apiVersion: v1\nkind: Config\nusers:\n- name: admin\n  user:\n"
    "    token: «token»\n    client-key-data: «long»\n",
    ".config/gh/hosts.yml": "git.example.com:\n    oauth_token: «hex»\n    git_protocol: ssh\n",
    ".config/rclone/rclone.conf": '[drive]\ntype = drive\ntoken = {"access_token":"«token»",'
    '"refresh_token":"«token»"}\n[box]\npass = «token»\n',
    ".m2/settings.xml": "<settings>\n <server>\n  <id>corp</id>\n  <passphrase>«phrase»"
    "</passphrase>\n  <value>«token»</value>\n </server>\n</settings>\n",
    ".gradle/gradle.properties": "org.gradle.daemon=true\nsigning.keyId=«hex»\nossrh=«word»\n",
    ".ssh/id_ed25519": "«pem»\n",
    "certs/server.pem": "«pem»\n",
    "terraform.tfstate": '{\n  "version": 4,\n  "terraform_version": "1.9.0",\n  "resources": [{\n'
    '    "type": "random_password",\n    "instances": [{"attributes": {\n'
    '      "result": "«signs»",\n      "length": 16,\n      "keys": [\n        "«token»"\n      ],\n'
    '      "connection": "Endpoint=sb://x.example.net/;Shared=«base64»"\n    }}]\n  }]\n}\n',
    "infra/prod.tfvars": 'db_master = "«word»"\nkeys = ["«token»", "«token»"]\n'
    'tags = {\n  datadog = "«hex»"\n}\nlicence = <<EOT\n«long»\nEOT\n',
    "k8s/tls.yaml": "apiVersion: v1\ndata:\n  tls.key: «long»\n  ca: «base64»\nkind: Secret\n"
    "metadata:\n  name: web\n",
    "k8s/app.yml": "kind: ConfigMap\ndata:\n  colour: blue\n---\nkind: Secret\nstringData:\n"
    "  login: «word»\n  app.ini: |\n    dsn «token»\n    «phrase»\n",
    "k8s/pull.json": '{"kind": "Secret", "data": {".dockerconfigjson": "«long»"}}\n',
    "config/secrets.yml": "production:\n  secret_key_base: «hex»\n  twilio: «token»\n"
    "  backup_codes:\n    - «pin»\n    - «word»\n  note: >\n    «phrase»\n",
    ".streamlit/secrets.toml": '[db]\nport = 5432\nlogin = "«word»"\nblob = """\n«long»\n"""\n',
    "secrets/db_root": "«word»\n",
    "credentials.json": '{"installed":{"client_id":"«token»","client_secret":"«token»"}}',
    "service-account.json": '{\n  "type": "service_account",\n  "private_key_id": "«hex»",\n'
    '  "private_key": "«pem-escaped»"\n}\n',
    "auth.json": '{\n  "http-basic": {"r.example.com": {"username": "«hex»", "password": "«word»"}}\n}',
    "passwords.csv": 'name,url,login,password\nbank,https://example.com,«word»,"«signs»"\n',
    "api_keys.txt": "Maps: «token»\nweather «hex»\n«uuid»\n",
    "wp-config.php": "<?php\ndefine( 'DB_PASSWORD', '«phrase»' );\ndefine( 'DB_HOST', 'localhost' );\n"
    "define('NONCE_SALT',       '«signs» «signs»');\n",
    # These are no stores: their secrets must be found by the line.
    "repo/config": '[http "https://git.example.com/"]\n\textraheader = AUTHORIZATION: basic «base64»\n',
    "config.php": "<?php\ndefine('DB_PASSWORD', '«word»');\n",
    "deploy.sh": "docker login -u ci -p «word» r.example.com\nexport API_TOKEN=«token»\n",
    "compose.yml": "services:\n  db:\n    environment:\n      POSTGRES_PASSWORD: «word»\n"
    "      - JWT_SECRET=«hex»\n",
    "settings.py": 'SECRET_KEY = "«signs»«signs»"\nDB = {"PASSWORD": "«word»"}\nMAPS_KEY = "«token»"\n',
    "appsettings.json": '{"Db": "Server=db;User Id=sa;Password=«token»;", "ApiKey": "«uuid»"}\n',
    "wg0.conf": "[Interface]\nPrivateKey = «base64»\nListenPort = 51820\n",
}  # fmt: skip
TEMPLATES |= MORE_TEMPLATES


def fill(template: str, chance: random.Random) -> tuple[str, list[str]]:
    """A file's text, and the pieces of it that must never be shown."""
    secrets: list[str] = []

    def value(found: re.Match[str]) -> str:
        made = _make(found[1].removesuffix("-escaped"), chance)
        secrets.extend(line for line in made.split("\n") if not line.startswith("-----"))
        return made.replace("\n", "\\n") if found[1].endswith("-escaped") else made

    return re.sub("«(.+?)»", value, template), secrets


def _make(kind: str, chance: random.Random) -> str:
    letters = string.ascii_letters + string.digits
    if kind == "pem":
        body = textwrap.wrap(base64.b64encode(chance.randbytes(400)).decode(), 64)
        begin, end = (f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END"))
        return "\n".join([begin, *body, end])
    return {
        "hex": chance.randbytes(16).hex(),
        "token": "".join(chance.choices(letters, k=28)),
        "base64": base64.b64encode(chance.randbytes(32)).decode(),
        "long": base64.b64encode(chance.randbytes(200)).decode(),
        "uuid": str(uuid.UUID(bytes=chance.randbytes(16))),
        "signs": chance.choice(letters) + "".join(chance.choices(letters + "!#%&()*+-=?@^_", k=17)),
        "word": "".join(chance.sample(_WORDS, 2)),
        "phrase": " ".join(chance.sample(_WORDS, 4)),
        "pin": str(chance.randrange(100_000, 1_000_000)),
    }[kind]
