from smallfm.cli import main

main()
