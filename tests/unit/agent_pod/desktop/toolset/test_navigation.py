from agent_pod.desktop.toolset.navigation import may_open


def test_of_files_only_the_tasks_first_page_may_be_opened_again():
    start = "file:///home/user/form.html"

    assert may_open(f"{start}#part", start)
    assert not may_open("file:///home/user/", start)
    assert not may_open(start)
    assert not may_open("chrome://version/", "chrome://version/")
