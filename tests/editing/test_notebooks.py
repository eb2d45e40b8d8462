import json

import pytest

PLOT = {"output_type": "display_data", "data": {"image/png": "iVBO" * 5000, "text/plain": ["<F>"]}}


def notebook(*sources):
    cells = [
        {"cell_type": "code", "source": s.splitlines(True), "outputs": [PLOT]} for s in sources
    ]
    return json.dumps({"cells": cells, "metadata": {"name": "é"}}, indent=1, ensure_ascii=False)


def test_a_notebook_reads_as_its_cells_without_the_image_data(desk):
    desk.file("n.ipynb", notebook(*(f"plot({number})" for number in range(6))))
    assert desk.read("n.ipynb") == "".join(
        f"[cell {number + 1}: code]\nplot({number})\n[output]\n<F>\n[image/png left out]\n"
        for number in range(6)
    )


def test_what_was_read_can_be_edited_and_all_else_stays(desk):
    file = desk.file("n.ipynb", notebook('say("a")\nx = 1', "", "y\n", "z"))
    desk.edit("n.ipynb", ('say("a")\nx = 1\n', 'say("b")\n\nx = 2\n'))
    desk.call("edit_file", path="n.ipynb", edits=[{"old": "z", "new": "w"}])
    assert file.read_text() == notebook('say("b")\n\nx = 2', "", "y\n", "w")
    desk.call("edit_file", path="n.ipynb", edits=[{"old": '"é"', "new": '"e"'}])
    assert json.loads(file.read_text())["metadata"] == {"name": "e"}


@pytest.mark.parametrize(
    ("old", "message"), [('"é"', "break the JSON"), ("a\n[cell 2: code]\nb", "inside one cell")]
)
def test_a_notebook_is_never_left_broken(desk, old, message):
    file = desk.file("n.ipynb", notebook("a", "b"))
    assert message in desk.call("edit_file", path="n.ipynb", edits=[{"old": old, "new": "x"}])
    assert "no longer be a notebook" in desk.write("n.ipynb", desk.read("n.ipynb"))
    assert file.read_text() == notebook("a", "b")


@pytest.mark.parametrize("text", ['{"cells": [', "[]", '{"cells": [1]}', '{"cells": []}'])
def test_a_damaged_or_empty_notebook_is_plain_text(desk, text):
    desk.file("n.ipynb", text)
    assert desk.read("n.ipynb") == text


def test_image_data_in_a_page_is_left_out_and_never_written_over(desk):
    desk.file("a.html", f'<img src="data:image/png;base64,{"iVBO" * 5000}">\n<p>hi\n')
    page = desk.read("a.html")
    assert page == '<img src="data:image/png;base64,[20 kB of base64 left out]">\n<p>hi\n'
    assert "a note in place of lines" in desk.write("a.html", page.replace("hi", "ho"))
