from glaucoscope.cli import main

main()
