from poseclock.cli import main

main()
