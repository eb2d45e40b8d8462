from devbuddy.cli import main

main()
