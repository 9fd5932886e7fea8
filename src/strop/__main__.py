from strop.cli.app import main

main()
