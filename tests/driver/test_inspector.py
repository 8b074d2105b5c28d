from scenestack.driver._inspector import Inspector, truncate_sections

from support import A, B, C, Dialog, push_scenes


def test_format_lines_lists_layers_and_substacks(stack):
    push_scenes(stack, A, B)
    stack.top.substack("phases").push(C)
    stack.top.substack("phases").top.substack("mood").push("calm")
    stack.layer("hud").push(Dialog)
    assert Inspector(stack).format_lines()[:10] == [
        "Stack",
        "  layer hud",
        "      Dialog  active",
        "  B  active",
        "      substack phases",
        "          C  active",
        "              substack mood",
        "                  calm  active",
        "  A  paused",
        "In flight",
    ]


def test_truncate_sections_keeps_every_heading():
    lines = ["One", *(f"  {n}" for n in range(9)), "Two", "  a", "  b"]
    assert truncate_sections(lines, 7) == ["One", "  0", "  1", "  ...", "Two", "  a", "  b"]
    assert truncate_sections(lines, 4) == ["One", "  0", "Two", "  a"]
    assert truncate_sections(lines, 99) == lines
