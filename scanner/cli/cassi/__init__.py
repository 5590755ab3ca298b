"""The subcommands of `hsscan cassi`."""
