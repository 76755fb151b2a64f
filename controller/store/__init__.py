"""The record: tables, transactions and stored files."""
