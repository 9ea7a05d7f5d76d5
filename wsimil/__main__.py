from wsimil.cli.app import main

main()
