import pytest

from devbuddy.base.files import read_text

RUSSIAN = "# Правила\nВсегда запускай тесты перед коммитом. Не трогай папку с данными.\n"
CHINESE = "# 规则\n提交之前一定要运行测试。不要修改数据目录中的文件。\n"
JAPANESE = "# ルール\nコミットする前に必ずテストを実行してください。\n"


def read(file, data):
    file.write_bytes(data)
    warnings = []
    return read_text(file, warn=warnings.append), warnings


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8_r"),
        (CHINESE, "gbk"),
        (JAPANESE, "shift_jis"),
        ("Größe prüfen, café.\n", "cp1252"),
    ],
)
def test_an_old_encoding_gives_the_right_text_and_a_warning(tmp_path, text, encoding):
    found, [warning] = read(tmp_path / "AGENTS.md", text.encode(encoding))
    assert found == text
    assert "AGENTS.md is not in UTF-8" in warning


def test_one_bad_byte_spoils_nothing_else(tmp_path):
    found, [warning] = read(tmp_path / "a.md", RUSSIAN.encode() + b"x\xff\n")
    assert found == RUSSIAN + "x\ufffd\n"
    assert "a.md has bytes that are not UTF-8, first in line 3" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_needs_no_warning(tmp_path, encoding):
    assert read(tmp_path / "a.md", CHINESE.encode(encoding)) == (CHINESE, [])
