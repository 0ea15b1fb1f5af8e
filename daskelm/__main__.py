from daskelm.cli.app import main

main()
