@rem The scripts of package.json use `exec` so that a signal sent to npm reaches the program. Windows has no `exec`.
@%*
