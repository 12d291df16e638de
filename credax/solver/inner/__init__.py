"""The search for inner bounds: values that some distribution of the network attains."""
