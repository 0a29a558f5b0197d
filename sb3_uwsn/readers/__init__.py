"""Parsing users' tables: their text, columns, times and positions."""
