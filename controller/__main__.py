from deskfleet.startup import lasting_imports

with lasting_imports():
    from controller.main import main

main()
