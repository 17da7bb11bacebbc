#ifndef SPILLWAY_REPORT_ESCAPE_H
#define SPILLWAY_REPORT_ESCAPE_H

/** \file
 * How each format keeps a user's words, such as a Func's name or a path, as text.
 */

#include <string>

namespace spillway::text {

/** Valid UTF-8 with no control character: anything else becomes U+FFFD. */
std::string printable(const std::string &name);

std::string xml_text(const std::string &name);

}  // namespace spillway::text

#endif
