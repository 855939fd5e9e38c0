from blueclaw.cli.main import main

main()
