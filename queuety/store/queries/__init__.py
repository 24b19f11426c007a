"""Every statement, by subject. A parameter is named in each `bindparam`, `Among` and `listed`."""
