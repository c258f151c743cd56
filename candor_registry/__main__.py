from candor_registry.cli.main import main

main()
