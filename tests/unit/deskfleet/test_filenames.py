from deskfleet.filenames import file_name


def test_any_name_becomes_one_distinct_part_of_a_path():
    names = ["a b.txt", "Zoë", "..", "a/b", "a%2Fb", "a\\b", "C:", "nul.txt", "é" * 300, "é" * 301]
    safe = [file_name(name) for name in names]
    assert safe[:8] == ["a b.txt", "Zoë", ".%2E", "a%2Fb", "a%252Fb", "a%5Cb", "C%3A", "%6Eul.txt"]
    assert len(set(safe)) == len(names)
    assert max(len(name.encode()) for name in safe) <= 200
