"""Reading and writing users' tables and targets."""
