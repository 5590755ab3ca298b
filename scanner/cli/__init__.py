"""The hsscan command."""
