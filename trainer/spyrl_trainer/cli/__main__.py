from spyrl_trainer.cli import main

main()
