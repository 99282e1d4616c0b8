# From a data frame to the model's columns ---------------------------------------------------------

# `given` has each of the model's columns that is there, as numbers or as labels.
read_columns <- function(model, patients) {
  if (!is.data.frame(patients)) fail("Give the patients as a data frame, such as read_patients(\"patients.csv\").")
  if (!nrow(patients)) fail("There are no rows under the header. Add the patients.")
  refuse_other_rows(model, patients)
  places <- find_columns(model, patients)
  if (!length(places)) fail("The header has none of the model's columns, such as '", model$columns$column[1], "'. Put their names in the first line, with no title above.")
  delayedAssign("mark", usual_decimal_mark(patients))
  given <- list()
  for (j in which(model$columns$column %in% names(places))) {
    name <- model$columns$column[j]
    cells <- plain_cells(patients[[places[[name]]]], name)
    if (model$columns$kind[j] == "history") cells <- as_text(cells)  # where F and FALSE both mean no
    given[[name]] <- if (model$columns$numeric[j]) read_numbers(model, name, cells, mark) else read_labels(model, name, cells)
  }
  has_id <- model$about$id %in% names(places)
  list(given = given, id = if (has_id) read_ids(model, patients[[places[[model$about$id]]]]))
}

# The place of each column that the model can use. Unless read_patients() gave the table, its names
# may be as read.csv() leaves them: "blood.pressure", or "age.1" for a second "age".
find_columns <- function(model, patients) {
  wanted <- na.omit(c(model$columns$column, model$about$id))
  headings <- as_text(names(patients))
  headings[!validUTF8(headings)] <- ""
  as_in_r <- function(name) sub("^X?[^A-Za-z0-9]+|^X(?=[0-9])", "", sub("^(X\\.U\\.FEFF\\.|\u00ef\\.\\.)", "", name), perl = TRUE)
  letters_of <- function(name) tolower(gsub("[^A-Za-z0-9]", "", as_in_r(name), useBytes = TRUE))
  places <- integer()
  for (name in wanted) {
    is_free <- !headings %in% setdiff(wanted, name)
    found <- which(is_free & plain(headings) == plain(name))
    if (is.null(attr(patients, "separator"))) {
      if (!length(found) && nzchar(letters_of(name))) found <- which(is_free & letters_of(headings) == letters_of(name))
      found <- c(found, which(is_free & headings %in% paste0(headings[found], ".1")))
    }
    if (length(found) > 1) fail("Two columns could be '", name, "': '", headings[found[1]], "' and '", headings[found[2]], "'. Rename or remove one.")
    if (any(found %in% places)) fail("Column '", headings[found], "' could be '", name, "' or '", names(places)[places == found], "'. Name it exactly.")
    if (length(found)) places[[name]] <- found
  }
  places
}

# Stop on a row of totals, and on rows that read.csv() has run together at a stray quotation mark.
refuse_other_rows <- function(model, patients) {
  texts <- lapply(Filter(function(x) is.character(x) || is.factor(x), as.list(patients)), as.character)
  for (j in seq_along(texts)) {
    broken <- texts[[j]][grepl("\n", texts[[j]], fixed = TRUE, useBytes = TRUE)]
    separators <- nchar(gsub("[^,;\t]", "", broken, useBytes = TRUE), "bytes")
    if (any(separators >= ncol(patients) - 1)) fail("A cell of column '", names(texts)[j], "' seems to hold whole rows. Check the file's quotation marks, and read it with read_patients().")
  }
  last <- nrow(patients)
  is_empty <- function(row) all(vapply(patients, function(x) is.na(x[row]) || identical(as.character(x[row]), ""), TRUE))
  while (last > 1 && is_empty(last)) last <- last - 1
  for (text in c(list(row.names(patients)), texts)) {
    cell <- text[last]
    if (is.na(cell) || !validUTF8(cell) || !grepl("[A-Za-z]", cell) || is_blank(model, cell)) next
    is_total <- sub(":+$", "", tolower(trimmed(cell))) %in% listed(model, "total_words", "|")
    if (is_total && sum(text %in% cell) == 1 && !key(cell) %in% key(model$labels$label)) fail("Row ", last, " is a row of totals. Remove it.")
    break
  }
}

# Numbers, true and false, or text. A factor or a date becomes text.
plain_cells <- function(cells, name) {
  if (is.list(cells) || NCOL(cells) > 1 || inherits(cells, c("integer64", "difftime"))) fail("Column '", name, "' is of the class ", class(cells)[1], ". Give it as plain numbers or text.")
  if (is.numeric(cells)) return(as.vector(unclass(cells)))
  if (is.logical(cells) || is.complex(cells)) return(as.vector(cells))
  text <- as.character(cells)
  if (!all(validUTF8(text) | Encoding(text) == "latin1")) fail("Column '", name, "' is not in UTF-8. Save the file as CSV UTF-8, or tell R its encoding.")
  text
}

is_blank <- function(model, text) is.na(text) | tolower(trimmed(text)) %in% c("", listed(model, "blank_words"))

# Text without its padding, and NA for each way of writing a missing value.
read_text <- function(model, name, distinct) {
  text <- unguarded(trimmed(as_text(distinct)))
  is_sodium <- text %in% "Na" & !any(grepl("^[-0-9.,/ ]*[0-9]$", text))
  replace(text, (is_blank(model, text) & !is_sodium) | key(text) %in% key(labels_of(model, name, "missing")), NA)
}

refuse_lone_false <- function(name, cells) {
  if (is.logical(cells) && any(!is.na(cells)) && !any(cells, na.rm = TRUE)) {
    fail("Column '", name, "' holds only FALSE, which is also what read.csv() makes of the letter F. Give 0 for no, or read the file with read_patients().")
  }
}

read_labels <- function(model, name, cells) {
  distinct <- unique(cells)
  text <- if (is.character(cells)) distinct else labels_before_r(model, name, distinct)
  tidy(read_text(model, name, text))[match(cells, distinct)]
}

# R reads the label F as FALSE, and 01 as 1. Find the label that each such value was.
labels_before_r <- function(model, name, distinct) {
  text <- as_text(distinct)
  own <- model$labels[model$labels$column == name, ]
  became <- suppressWarnings(as.vector(toupper(own$label), mode(distinct)))
  if (is.logical(distinct)) became[own$label %in% c("0", "1")] <- own$label[own$label %in% c("0", "1")] == "1"
  for (k in which(!is.na(distinct))) {
    could_be <- own[became %in% distinct[k], ]
    if (anyDuplicated(could_be$role) || length(unique(key(could_be$label))) > 1) {
      fail("Column '", name, "' has ", text[k], ", which could have been ", paste0("'", unique(could_be$label), "'", collapse = " or "), " before R read it. Give it as text, or read the file with read_patients().")
    }
    if (nrow(could_be)) text[k] <- could_be$label[1]
  }
  if (any(text %in% c("0", "FALSE"))) refuse_lone_false(name, distinct)
  text
}

number_with <- function(mark) gsub("M", paste0("[", mark, "]"), "^[+-]?([0-9]+(M[0-9]*)?|M[0-9]+)([eE][+-]?[0-9]+)?$", fixed = TRUE)
may_be_thousands <- function(text) grepl("^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$", text, perl = TRUE, useBytes = TRUE)

# The decimal mark that a table's text shows, which settles the likes of 1,234. NA if it is in doubt.
usual_decimal_mark <- function(patients) {
  text <- unique(unlist(lapply(Filter(is.character, as.list(patients)), unique), use.names = FALSE))
  shown <- Filter(function(mark) {
    marked <- text[grepl(mark, text, fixed = TRUE, useBytes = TRUE)]
    any(grepl(number_with(mark), marked, perl = TRUE, useBytes = TRUE) & !may_be_thousands(marked))
  }, c(".", ","))
  separator <- attr(patients, "separator")
  is_plain <- if (is.null(separator)) !any(vapply(patients, is.double, TRUE)) else separator == ","
  if (is_plain && !"," %in% shown) "." else if (length(shown) == 1) shown else NA
}

read_numbers <- function(model, name, cells, usual_mark) {
  refuse_lone_false(name, cells)
  numbers <- if (is.numeric(cells) || is.logical(cells)) as.numeric(cells) else parse_numbers(model, name, as.character(cells), usual_mark)
  if (any(is.infinite(numbers))) fail("Column '", name, "' holds infinity. Correct or blank it.")
  replace(numbers, is.nan(numbers) | numbers %in% suppressWarnings(as.numeric(key(labels_of(model, name, "missing")))), NA)
}

parse_numbers <- function(model, name, cells, usual_mark) {
  text <- distinct <- unique(cells)
  untidy <- !grepl(number_with(".,"), text, perl = TRUE, useBytes = TRUE)
  text[untidy] <- read_text(model, name, text[untidy])
  if (all(untidy) && all(tolower(text) %in% c("true", "false", NA))) text <- tidy(text)
  mark <- if (any(grepl(",", text, fixed = TRUE))) "," else "."
  refuse <- function(cell, why) fail("Column '", name, "' has '", cell, "' in row ", match(distinct[match(cell, text)], cells), ", which ", why)
  mended <- text[untidy & !is.na(text)]
  for (cell in mended[!grepl(number_with(".,"), mended, perl = TRUE)]) refuse(cell, "is not a plain number. Correct or blank it.")
  if (mark == ",") for (cell in text[grepl(".", text, fixed = TRUE)]) refuse(cell, "has a point where others have a comma. Use one decimal mark, and none for thousands.")
  marked <- text[grepl(mark, text, fixed = TRUE)]
  if (length(marked) && may_be_thousands(marked[1]) && all(may_be_thousands(marked)) && !identical(mark, usual_mark)) {
    refuse(marked[1], "may be a decimal or in thousands. Save the file with decimal points and no mark for thousands, as plain CSV.")
  }
  as.numeric(if (mark == ",") chartr(",", ".", text) else text)[match(cells, distinct)]
}

# Ids keep every character, and their type. One that has been through a float may be someone else's.
read_ids <- function(model, ids) {
  cells <- plain_cells(ids, model$about$id)
  text <- unguarded(trimmed(as_text(cells)))
  by_r <- grepl("^[0-9](\\.[0-9][0-9]?)?e\\+0[0-9]$", text, perl = TRUE)  # R writes 100000 as 1e+05
  text[by_r] <- sprintf("%.0f", as.numeric(text[by_r]))
  for (id in text[grepl(paste0("^(", model$about$rounded_id, ")$"), text, perl = TRUE)]) {
    fail("Column '", model$about$id, "' has '", id, "', which has lost digits in a spreadsheet or a float. Export the column again as text, and read it as text.")
  }
  if (!is.character(ids)) return(ids)
  text[is_blank(model, text) & text != "Na"] <- NA
  if (all(is.na(text) | grepl("^[0-9]+([.,]0+)?$", text, perl = TRUE))) sub("[.,]0+$", "", text, perl = TRUE) else text
}
