"""`poseclock package` builds the phone runtime and its app."""
