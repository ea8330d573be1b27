"""The methods that close a gap, behind one interface."""
