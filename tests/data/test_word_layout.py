from smallfm.data.shapes import create_word


def test_letters_run_from_left_to_right():
    data = create_word("FLOW")
    centres = [data.select_points(data.resolve_label(letter))[:, 0].mean() for letter in "FLOW"]
    assert centres == sorted(centres)
