from netcdc.cli.main import main

main()
