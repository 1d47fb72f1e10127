from aircast.cli import main

main()
