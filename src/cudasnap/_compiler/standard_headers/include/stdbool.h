// In C++, bool, true and false are keywords.
