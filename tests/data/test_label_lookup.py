from smallfm import from_arrays


def test_a_name_is_found_in_either_unicode_form():
    data = from_arrays([[0, 0], [1, 1]], ["x", "Ade\u0301lie"])
    assert data.resolve_label("Ad\u00e9lie") == data.resolve_label("Ade\u0301lie") == 1
