"""Every statement, by subject. `bindparam`, `Among` and `listed` each name a parameter."""
