from rlsweep.cli.main import main

main()
