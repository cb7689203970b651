from dropless.main import main

main()
