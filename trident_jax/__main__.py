from trident_jax.cli import main

main()
