# Named apart from the package, which would otherwise be hidden by the runfiles folder.
workspace(name = "estkit_repository")
