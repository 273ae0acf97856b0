"""The shape of the columns, learned before the descent: the work of feature scaling."""
