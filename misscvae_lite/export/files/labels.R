# Names and labels ---------------------------------------------------------------------------------

SPACE <- "[\\h\\v]"
trimmed <- function(text) gsub(paste0("^", SPACE, "+|", SPACE, "+$"), "", text, perl = TRUE)
plain <- function(name) tolower(gsub(paste0(SPACE, "|[_-]"), "", name, perl = TRUE))
labels_of <- function(model, name, role) model$labels$label[model$labels$column == name & model$labels$role == role]

# An apostrophe keeps a spreadsheet from running a cell as a formula.
guarded <- function(text) sub("^(?!-[0-9.]+$)('*[=+@-])", "'\\1", text, perl = TRUE)
unguarded <- function(text) sub("^'('*[=+@-])", "\\1", text, perl = TRUE)

as_text <- function(x) {
  if (is.double(x) && !is.object(x)) return(ifelse(is.na(x), NA_character_, sprintf("%.15g", x)))
  text <- as.character(x)
  if (length(text)) Encoding(text)[Encoding(text) == "unknown"] <- "UTF-8"
  enc2utf8(text)
}

tidy <- function(text) {
  text <- sub("^(-?[0-9]+)\\.0+$", "\\1", sub("^(-?[0-9]+),([0-9][0-9]?)$", "\\1.\\2", gsub(paste0(SPACE, "+"), " ", text, perl = TRUE)))
  ifelse(tolower(text) == "true", "1", ifelse(tolower(text) == "false", "0", text))
}

key <- function(text) {
  text <- sub("^(-?)0+([0-9]+)$", "\\1\\2", tolower(tidy(text)))
  ifelse(grepl("^-?[0-9]+\\.[0-9]+$", text), sub("0+$", "", text), sub("(.)\\.+$", "\\1", text))
}

# Each value's place among the levels: as it is spelled, or else whatever its case. A code, in which
# case may count, is not matched loosely to a level that the column also holds.
place <- function(x, levels) {
  distinct <- unique(x)
  text <- as_text(distinct)
  keys <- key(levels)
  loose <- match(key(text), replace(keys, keys %in% keys[duplicated(keys)], ""))
  is_code <- !grepl(" ", text) & grepl("[0-9]|\\.\\.|^[A-Z][a-z][A-Z]|(?i:^([a-z])/?\\1$)", text, perl = TRUE)
  loose[is_code & levels[loose] %in% text] <- NA
  exact <- match(text, levels)
  ifelse(is.na(exact), loose, exact)[match(x, distinct)]
}
