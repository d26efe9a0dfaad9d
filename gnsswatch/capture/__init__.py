"""Where data comes from: IQ files, standard input and navigation files."""
