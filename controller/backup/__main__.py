from deskfleet.startup import lasting_imports

with lasting_imports():
    from controller.backup.main import main

main()
