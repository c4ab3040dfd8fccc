"""From keys to group ids, and from rows in any order to one list for each group."""
