"""Runs mixed work while workers and the database fail, then checks that nothing was lost."""
