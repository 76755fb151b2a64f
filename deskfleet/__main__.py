from deskfleet.cli import main

main()
