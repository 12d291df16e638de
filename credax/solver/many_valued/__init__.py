"""Networks with many-valued variables, and the most probable values of any network's variables.

`bits` encodes any such network as a Boolean one. Where every sentence bounds one entry of a table,
the encoding is far wider and slower than the network itself, so `search` and `traced` work on the
tables directly.
"""
