"""A task for `bench`'s worker process, which must be able to import it by name."""


def run_statement(statement, tick):
    exec(statement)
