"""A certificate's functions, controllers and switching laws, in the forms that other tools take."""
